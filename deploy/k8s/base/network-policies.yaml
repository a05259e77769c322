apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: only-dns-and-metrics
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/part-of: stavos}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
      ports:
        - {port: 9464}
  egress:
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kube-system}
      ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: gateway
spec:
  podSelector:
    matchLabels: {app: gateway}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports:
        - {port: 50051}
  egress:
    - to:
        - podSelector:
            matchLabels: {app.kubernetes.io/part-of: stavos}
      ports:
        - {port: 50051}
    # PostgreSQL and S3. Narrow this to their addresses.
    - ports:
        - {port: 5432}
        - {port: 443}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: stages
spec:
  podSelector:
    matchExpressions:
      - {key: app, operator: In, values: [sta, segmenter, analytics, renderer]}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app: gateway}
      ports:
        - {port: 50051}
