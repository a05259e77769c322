apiVersion: apps/v1
kind: Deployment
metadata:
  name: renderer
spec:
  selector:
    matchLabels: {app: renderer}
  template:
    metadata:
      labels: {app: renderer}
    spec:
      containers:
        - name: stavos
          command: [stavos, serve, renderer, --workers, "2"]
          envFrom:
            - configMapRef: {name: stavos}
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {cpu: "2", memory: 2Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: renderer
spec:
  clusterIP: None
  selector: {app: renderer}
  ports:
    - {name: grpc, port: 50051, appProtocol: grpc}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: renderer
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: renderer}
  minReplicas: 2
  maxReplicas: 8
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: renderer
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: renderer}
