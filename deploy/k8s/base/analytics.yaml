apiVersion: apps/v1
kind: Deployment
metadata:
  name: analytics
spec:
  selector:
    matchLabels: {app: analytics}
  template:
    metadata:
      labels: {app: analytics}
    spec:
      containers:
        - name: stavos
          command: [stavos, serve, analytics]
          envFrom:
            - configMapRef: {name: stavos}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {cpu: "2", memory: 2Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: analytics
spec:
  clusterIP: None
  selector: {app: analytics}
  ports:
    - {name: grpc, port: 50051, appProtocol: grpc}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: analytics
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: analytics}
  minReplicas: 2
  maxReplicas: 4
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: analytics
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: analytics}
