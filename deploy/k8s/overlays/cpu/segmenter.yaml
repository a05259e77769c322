apiVersion: apps/v1
kind: Deployment
metadata:
  name: segmenter
spec:
  selector:
    matchLabels: {app: segmenter}
  template:
    metadata:
      labels: {app: segmenter}
    spec:
      containers:
        - name: stavos
          command: [stavos, serve, segmenter]
          envFrom:
            - configMapRef: {name: stavos}
          resources:
            requests: {cpu: "1", memory: 384Mi}
            limits: {cpu: "2", memory: 2Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: segmenter
spec:
  clusterIP: None
  selector: {app: segmenter}
  ports:
    - {name: grpc, port: 50051, appProtocol: grpc}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: segmenter
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: segmenter}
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
  name: segmenter
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: segmenter}
