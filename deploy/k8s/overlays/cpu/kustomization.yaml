apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: stavos
resources:
  - ../../base
  - segmenter.yaml
components:
  - ../../pod
images:
  - {name: stavos, newTag: cpu}
