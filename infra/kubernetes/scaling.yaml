apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: dubio-scorer
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: StatefulSet, name: dubio-scorer}
  # Lag comes only once decisions are late, so the least should carry the usual peak.
  minReplicaCount: 2
  # A scorer beyond the number of partitions would be idle.
  maxReplicaCount: 12
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # Scorers that only just keep up have no lag either, and each change costs a rebalance.
        scaleDown:
          stabilizationWindowSeconds: 1800
          policies:
            - {type: Pods, value: 1, periodSeconds: 600}
  triggers:
    - type: kafka
      authenticationRef: {name: dubio-keda}
      metadata:
        bootstrapServersFromEnv: DUBIO_BOOTSTRAP
        # Put DUBIO_PREFIX before these two, if you set one.
        consumerGroup: dubio-scorer
        topic: transactions
        # For each scorer: one full batch.
        lagThreshold: "20000"
        offsetResetPolicy: earliest
        # More scorers do not help a partition that stands still, as when Redis is away.
        excludePersistentLag: "true"
        tls: enable
        sasl: scram_sha512
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: dubio-keda
spec:
  secretTargetRef:
    - {parameter: username, name: dubio-keda, key: username}
    - {parameter: password, name: dubio-keda, key: password}
