apiVersion: apps/v1
kind: Deployment
metadata:
  name: sta
spec:
  selector:
    matchLabels: {app: sta}
  template:
    metadata:
      labels: {app: sta}
    spec:
      containers:
        - name: stavos
          command: [stavos, serve, sta, --workers, "2"]
          envFrom:
            - configMapRef: {name: stavos}
          resources:
            requests: {cpu: "1", memory: 1536Mi}
            limits: {cpu: "2", memory: 3Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: sta
spec:
  clusterIP: None
  selector: {app: sta}
  ports:
    - {name: grpc, port: 50051, appProtocol: grpc}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: sta
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: sta}
  minReplicas: 2
  maxReplicas: 16
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: sta
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: sta}
