apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: stavos
resources:
  - ../../base
  - ray-service.yaml
components:
  - ../../pod
images:
  - {name: stavos, newTag: cpu}
  - {name: stavos-cuda, newTag: cuda}
