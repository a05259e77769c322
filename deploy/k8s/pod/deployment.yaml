apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels:
        app.kubernetes.io/part-of: stavos
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # The wait for endpoints to forget the pod, then --drain-s, and some to spare.
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: stavos
          image: stavos
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: health, containerPort: 8081}
            - {name: metrics, containerPort: 9464}
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            - {name: STAVOS_LISTEN, value: "$(POD_IP):50051"}
            - {name: STAVOS_HEALTH_LISTEN, value: "$(POD_IP):8081"}
            - {name: STAVOS_METRICS_LISTEN, value: "$(POD_IP):9464"}
            - name: STAVOS_TOKEN
              valueFrom:
                secretKeyRef: {name: stavos-token, key: token}
          startupProbe:
            grpc: {port: 8081, service: liveness}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            grpc: {port: 8081, service: liveness}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            grpc: {port: 8081}
            periodSeconds: 3
            timeoutSeconds: 3
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - name: tls
          secret: {secretName: stavos-tls}
        - name: scratch
          emptyDir: {}
