# docs/hosting.md says which Secrets this needs, and how to name your image.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - deployment.yml
  - service.yml
  - disruption-budget.yml
  - purge.yml

# Settings that the instances and the purge must agree on. A change rolls the instances.
configMapGenerator:
  - name: cartback
    literals:
      - CARTBACK_LOG_FORMAT=json
      - CARTBACK_REDIS_URL_FILE=/secrets/servers/redis-url
      - CARTBACK_MYSQL_URL_FILE=/secrets/servers/mysql-url
