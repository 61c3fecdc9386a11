apiVersion: apps/v1
kind: Deployment
metadata:
  name: cartback
spec:
  replicas: 2
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels: { app.kubernetes.io/name: cartback, app.kubernetes.io/component: server }
  template:
    metadata:
      labels: { app.kubernetes.io/name: cartback, app.kubernetes.io/component: server }
    spec:
      # CARTBACK_DRAIN, then up to 6 s for the requests in flight and 10 s for a last flush.
      terminationGracePeriodSeconds: 30
      automountServiceAccountToken: false
      # Otherwise the Service would add variables whose names start with CARTBACK_.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        runAsGroup: 65534
        fsGroup: 65534
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: cartback, app.kubernetes.io/component: server }
      # Every new pod migrates before it serves, so no release can start on old tables. With nothing pending this
      # only reads. It has an account of its own, so that the instances' account needs no DDL rights.
      initContainers:
        - name: migrate
          image: cartback
          args: [migrate]
          envFrom:
            - configMapRef: { name: cartback }
          resources:
            requests: { cpu: 50m, memory: 32Mi }
            limits: { cpu: "1", memory: 128Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: migration, mountPath: /secrets/servers, readOnly: true }
      containers:
        - name: cartback
          image: cartback
          args: [serve]
          envFrom:
            - configMapRef: { name: cartback }
          env:
            - { name: CARTBACK_DRAIN, value: 5s }
            - { name: CARTBACK_STOREFRONT_KEYS_FILE, value: /secrets/keys/storefront }
            - { name: CARTBACK_CHECKOUT_KEYS_FILE, value: /secrets/keys/checkout }
            - { name: CARTBACK_ADMIN_KEYS_FILE, value: /secrets/keys/admin }
            - { name: CARTBACK_READ_KEYS_FILE, value: /secrets/keys/read }
          ports:
            - { name: http, containerPort: 8080 }
          # An instance listens only once it has reached Redis and MySQL.
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 2
          resources:
            requests: { cpu: 250m, memory: 128Mi }
            limits: { cpu: "2", memory: 512Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          # Whole folders: a file that is mounted with subPath would never see a rotated key or password.
          volumeMounts:
            - { name: servers, mountPath: /secrets/servers, readOnly: true }
            - { name: keys, mountPath: /secrets/keys, readOnly: true }
      volumes:
        - { name: migration, secret: { secretName: cartback-migration } }
        - { name: servers, secret: { secretName: cartback-servers } }
        - { name: keys, secret: { secretName: cartback-keys } }
