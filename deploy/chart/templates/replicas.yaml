apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name | quote }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "hotbed.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "hotbed.labels" . | nindent 8 }}
      annotations:
        # A replica reads it only when it starts.
        checksum/config: {{ include "hotbed.config" . | sha256sum }}
    spec:
      serviceAccountName: {{ .Release.Name | quote }}
      # They would set HOTBED_* variables.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "hotbed.labels" . | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 61001
        runAsGroup: 61001
        fsGroup: 61001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: hotbed
          image: {{ required "set image" .Values.image | quote }}
          args: [serve, --listen, {{ quote .Values.listen }}]
          ports:
            - {name: http, containerPort: 8420}
          envFrom:
            - secretRef: {name: {{ .Values.secrets.variables | quote }}}
          env:
            - name: HOTBED_ADVERTISE
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            # Without it, each replica would start with a store of its own.
            - name: HOTBED_DATABASE_URL
              valueFrom: {secretKeyRef: {name: {{ .Values.secrets.variables | quote }}, key: HOTBED_DATABASE_URL}}
            - {name: DOCKER_CONFIG, value: /etc/hotbed/registry}
            {{- with .Values.builder.host }}
            - {name: DOCKER_HOST, value: {{ quote . }}}
            {{- end }}
            {{- if .Values.builder.tlsSecret }}
            - {name: DOCKER_TLS_VERIFY, value: "1"}
            - {name: DOCKER_CERT_PATH, value: /etc/hotbed/builder}
            {{- end }}
          startupProbe:
            tcpSocket: {port: http}
            periodSeconds: 1
            failureThreshold: 120
          readinessProbe:
            httpGet: {port: http, path: /readyz}
            periodSeconds: 5
            timeoutSeconds: 5
          # The listener closes when a replica can no longer renew its lease.
          livenessProbe:
            tcpSocket: {port: http}
          lifecycle:
            # Calls still come until every node has heard that it is leaving.
            preStop: {sleep: {seconds: {{ min 5 .Values.terminationGracePeriodSeconds }}}}
          resources: {{ toJson .Values.resources }}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: own, mountPath: /var/lib/hotbed, subPath: state}
            - {name: own, mountPath: /var/cache/hotbed, subPath: cache}
            - {name: own, mountPath: /tmp, subPath: tmp}
            - {name: config, mountPath: /var/lib/hotbed/config.yaml, subPath: config.yaml}
            - {name: secrets, mountPath: /etc/hotbed, readOnly: true}
      volumes:
        - {name: own, emptyDir: {}}
        - {name: config, configMap: {name: {{ .Release.Name | quote }}}}
        - name: secrets
          projected:
            defaultMode: 0440
            sources:
              - secret:
                  name: {{ .Values.secrets.key | quote }}
                  items: [{key: secrets.key, path: key/secrets.key}]
              {{- with .Values.secrets.registry }}
              - secret:
                  name: {{ quote . }}
                  items: [{key: .dockerconfigjson, path: registry/config.json}]
              {{- end }}
              {{- with .Values.secrets.databaseAuthority }}
              - secret:
                  name: {{ quote . }}
                  items: [{key: ca.pem, path: database/ca.pem}]
              {{- end }}
              {{- with .Values.builder.tlsSecret }}
              - secret:
                  name: {{ quote . }}
                  items:
                    {{- range list "ca.pem" "cert.pem" "key.pem" }}
                    - {key: {{ . }}, path: builder/{{ . }}}
                    {{- end }}
              {{- end }}
