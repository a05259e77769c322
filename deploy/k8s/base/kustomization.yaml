apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - gateway.yaml
  - sta.yaml
  - analytics.yaml
  - renderer.yaml
  - network-policies.yaml
configMapGenerator:
  - name: stavos
    literals:
      - STAVOS_TLS_CERT=/tls/tls.crt
      - STAVOS_TLS_KEY=/tls/tls.key
      - STAVOS_TLS_CA=/tls/ca.crt
  - name: gateway
    literals:
      - STAVOS_STORE=s3://stavos/jobs
      - STAVOS_WORKERS=8
      # Headless Services and dns:/// targets spread calls over pods; a ClusterIP would pin them.
      - STAVOS_STA=dns:///sta:50051
      - STAVOS_SEGMENTER=dns:///segmenter:50051
      - STAVOS_ANALYTICS=dns:///analytics:50051
      - STAVOS_RENDERER=dns:///renderer:50051
