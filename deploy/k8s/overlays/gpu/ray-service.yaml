apiVersion: ray.io/v1
kind: RayService
metadata:
  name: segmenter
spec:
  serveConfigV2: |
    applications:
      - name: stavos
        import_path: stavos.services.segmenter.ray_service:build
        route_prefix: null
        args: {device: cuda, replicas: 4, fronts: 1, listen: "0.0.0.0:50051"}
  serveService:
    metadata:
      name: segmenter
    spec:
      clusterIP: None
      ports:
        # KubeRay keeps only ports named serve or serve-*.
        - {name: serve, port: 8000}
        - {name: serve-grpc, port: 50051, appProtocol: grpc}
  # The head has no CPU to give, so no front runs on it.
  excludeHeadPodFromServeSvc: true
  rayClusterConfig:
    rayVersion: 2.61.0
    enableInTreeAutoscaling: true
    autoscalerOptions:
      securityContext: &confined
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
    authOptions:
      mode: token
    headGroupSpec:
      rayStartParams: {num-cpus: "0", disable-usage-stats: "true"}
      template:
        metadata: &pod
          labels: {app: segmenter, app.kubernetes.io/part-of: stavos}
          annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9464"}
        spec:
          securityContext: &unprivileged
            runAsNonRoot: true
            runAsUser: 10001
            fsGroup: 10001
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: ray
              image: stavos-cuda
              # KubeRay takes the services' ports from here, and adds none of its own to such a list.
              ports:
                - {name: gcs-server, containerPort: 6379}
                - {name: dashboard, containerPort: 8265}
                - {name: client, containerPort: 10001}
                - {name: serve, containerPort: 8000}
                - {name: serve-grpc, containerPort: 50051}
              env: &environment
                - {name: RAY_USAGE_STATS_ENABLED, value: "0"}
                - {name: STAVOS_METRICS_LISTEN, value: "0.0.0.0:9464"}
                - {name: STAVOS_TLS_CERT, value: /tls/tls.crt}
                - {name: STAVOS_TLS_KEY, value: /tls/tls.key}
                - name: STAVOS_TOKEN
                  valueFrom:
                    secretKeyRef: {name: stavos-token, key: token}
              resources:
                requests: {cpu: 500m, memory: 2Gi}
                limits: {cpu: "2", memory: 4Gi}
              securityContext: *confined
              volumeMounts: &mounts
                - {name: tls, mountPath: /tls, readOnly: true}
          volumes: &volumes
            - name: tls
              secret: {secretName: stavos-tls}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 1
        minReplicas: 1
        maxReplicas: 2
        rayStartParams: {}
        template:
          metadata: *pod
          spec:
            automountServiceAccountToken: false
            securityContext: *unprivileged
            containers:
              - name: ray
                image: stavos-cuda
                env: *environment
                resources:
                  requests: {cpu: "4", memory: 8Gi, nvidia.com/gpu: 1}
                  limits: {cpu: "4", memory: 16Gi, nvidia.com/gpu: 1}
                securityContext: *confined
                volumeMounts: *mounts
            volumes: *volumes
---
# Ray's pods talk to each other, to the operator and to the Kubernetes API, and to nothing else:
# `ray start` sends one usage report even after opting out.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: ray
spec:
  podSelector:
    matchLabels: {app: segmenter}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app: segmenter}
        - namespaceSelector: {}
          podSelector:
            matchLabels: {app.kubernetes.io/name: kuberay-operator} # installed with Helm
        - namespaceSelector: {}
          podSelector:
            matchLabels: {app.kubernetes.io/component: kuberay-operator} # with kustomize
  egress:
    - to:
        - podSelector:
            matchLabels: {app: segmenter}
    # The Kubernetes API, for the autoscaler. Narrow this to its address.
    - to:
        - ipBlock: {cidr: 10.0.0.0/8}
        - ipBlock: {cidr: 172.16.0.0/12}
        - ipBlock: {cidr: 192.168.0.0/16}
      ports:
        - {port: 443}
        - {port: 6443}
