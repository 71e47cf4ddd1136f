# What all of Dubio's pods share. Kustomize ignores this patch's own kind and name.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: every-workload
spec:
  template:
    spec:
      # They would set DUBIO_* variables, which Dubio reads as its settings.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: dubio
          envFrom:
            - configMapRef: {name: dubio-settings}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: home, mountPath: /var/lib/dubio}
            - {name: settings, mountPath: /etc/dubio, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        # Nothing in it has to last: the ledger and the models are on S3.
        - name: home
          emptyDir: {}
        - name: settings
          projected:
            sources:
              - configMap: {name: dubio-files}
              - secret: {name: dubio}
        - name: tmp
          emptyDir: {}
