# Kafka, Redis, PostgreSQL and S3 are your own. docs/how-to/deploy.md lists what to set, and the secrets to make.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: dubio

images:
  - name: dubio
    newName: registry.example.com/dubio
    newTag: 0.2.0

configMapGenerator:
  - name: dubio-settings
    literals:
      - DUBIO_BOOTSTRAP=kafka.example.com:9093
      - DUBIO_REDIS=rediss://redis.example.com:6379
      - DUBIO_DATABASE=postgresql://dubio@postgres.example.com/dubio?sslmode=require
      - DUBIO_STORAGE=s3://fraud/dubio
      - DUBIO_S3_ENDPOINT=https://s3.example.com
      - DUBIO_S3_REGION=us-east-1
      - DUBIO_S3_KEY_ID=dubio
      - DUBIO_S3_SECRET_FILE=/etc/dubio/s3-secret
      - DUBIO_CARD_KEY_FILE=/etc/dubio/card-key
      - DUBIO_PUBLIC_URL=http://127.0.0.1:8400
      - DUBIO_KAFKA_CONFIG=/etc/dubio/kafka.properties
      - DUBIO_KAFKA_PASSWORD_FILE=/etc/dubio/kafka-password
      - DUBIO_REDIS_PASSWORD_FILE=/etc/dubio/redis-password
      - DUBIO_DATABASE_PASSWORD_FILE=/etc/dubio/database-password
  - name: dubio-files
    files: [kafka.properties]

resources:
  - topics.yaml
  - scorer.yaml
  - serve.yaml
  - feedback.yaml
  - console.yaml
  - scaling.yaml  # needs KEDA
  - scraping.yaml  # needs the Prometheus Operator

patches:
  - path: pod.yaml
    target: {kind: Deployment|StatefulSet|Job}
