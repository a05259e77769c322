# What every service's Deployment has in common. Each overlay applies it.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: deployment.yaml
    target:
      kind: Deployment
