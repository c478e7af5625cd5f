apiVersion: v1
kind: Service
metadata:
  {{- include "reprise.metadata" (list . "") | nindent 2 }}
  annotations: {{ include "reprise.texts" .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  ports:
    - {name: http, port: {{ .Values.service.port }}, targetPort: http}
  selector:
    {{- include "reprise.pods" (list . "api") | nindent 4 }}
