# Runs `heaptop serve` on each node. Set the image and the pattern before you apply this.
# docs/containers.md says how to make the image, and why each permission is needed.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: heaptop
  labels:
    app.kubernetes.io/name: heaptop
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: heaptop
  template:
    metadata:
      labels:
        app.kubernetes.io/name: heaptop
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9862"
    spec:
      hostPID: true
      automountServiceAccountToken: false
      nodeSelector:
        kubernetes.io/os: linux
        kubernetes.io/arch: amd64
      containers:
        - name: heaptop
          image: registry.example/heaptop:0.1.0
          command: [heaptop, serve]
          args:
            - --match=java .*shop
            - --listen=0.0.0.0:9862
            - --record-dir=/var/lib/heaptop
          ports:
            - name: metrics
              containerPort: 9862
          readinessProbe:
            tcpSocket:
              port: metrics
          # A limit on CPU could stop heaptop during an attach, and so lengthen the pause of a target.
          resources:
            requests:
              cpu: 50m
              memory: 256Mi
            limits:
              memory: 2Gi
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [SYS_PTRACE, SETUID, SETGID, KILL, DAC_READ_SEARCH, SYS_ADMIN]
            seccompProfile:
              type: Unconfined
            appArmorProfile:
              type: Unconfined
          volumeMounts:
            - name: recordings
              mountPath: /var/lib/heaptop
      volumes:
        - name: recordings
          hostPath:
            path: /var/lib/heaptop
            type: DirectoryOrCreate
