{{- $repository := required "Set image.repository to where you have pushed the image." .Values.image.repository }}
{{- $tag := include "reprise.text" (required "Set image.tag." .Values.image.tag) }}
{{- $name := include "reprise.name" . }}
{{- range $component := list "api" "worker" "runner" }}
{{- $isRunner := eq $component "runner" }}
{{- $given := index $.Values $component }}
{{- $own := mergeOverwrite (deepCopy $.Values.defaults) $given }}
{{- /* A blend of two of these would name no node, or two kinds of volume. */}}
{{- range $field, $value := pick $given "nodeSelector" "affinity" "dataVolume" }}{{ $_ := set $own $field $value }}{{ end }}
{{- if $isRunner }}{{ $_ := set $own "resources" $given.resources }}{{ end }}
{{- $hasModels := and (not $isRunner) $.Values.models }}
{{- /* Its volumes hold only caches. */}}
{{- $annotations := dict "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes" "data,tmp" }}
{{- if $hasModels }}{{ $_ := set $annotations "checksum/models" (include "reprise.text" $.Values.models | sha256sum) }}{{ end }}
{{- $pods := include "reprise.pods" (list $ $component) }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "reprise.metadata" (list $ $component) | nindent 2 }}
spec:
  {{- if not $own.autoscaling.enabled }}
  replicas: {{ $own.replicas }}
  {{- end }}
  # As long as a pod may take to start, and Kubernetes' usual ten minutes for the rest.
  progressDeadlineSeconds: {{ add 600 (mul $own.startupProbe.periodSeconds $own.startupProbe.failureThreshold) }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  selector:
    matchLabels:
      {{- $pods | nindent 6 }}
  template:
    metadata:
      labels: {{ include "reprise.texts" (merge (fromYaml $pods) $own.podLabels) }}
      annotations: {{ include "reprise.texts" (mergeOverwrite $annotations $own.podAnnotations) }}
    spec:
      serviceAccountName: {{ $name }}{{ if $isRunner }}-runner{{ end }}
      automountServiceAccountToken: false
      # They would set variables that begin with REPRISE_.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ $own.terminationGracePeriodSeconds }}
      {{- range $field := list "runtimeClassName" "priorityClassName" "tolerations" "affinity" }}
      {{- with index $own $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      {{- with $own.nodeSelector }}
      nodeSelector: {{ include "reprise.texts" . }}
      {{- end }}
      {{- with $.Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- $pods | nindent 14 }}
      {{- if and $isRunner (eq $own.rights "userNamespace") }}
      hostUsers: false
      {{- end }}
      securityContext: {{ mergeOverwrite (dict "runAsNonRoot" true) $own.podSecurityContext | toJson }}
      containers:
        - name: {{ $component }}
          image: {{ print $repository (ternary "@" ":" (hasPrefix "sha256:" $tag)) $tag | quote }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          args: {{ ternary (list "runner") (list "serve" "--role" $component) $isRunner | toJson }}
          {{- if not $isRunner }}
          envFrom:
            - secretRef: {name: {{ quote $.Values.secret }}}
          {{- end }}
          env:
            {{- include "reprise.env" (list $ $component $own) | trim | nindent 12 }}
          ports:
            - {name: http, containerPort: 7420}
          {{- range $probe, $path := dict "startupProbe" "/healthz" "livenessProbe" "/healthz" "readinessProbe" "/readyz" }}
          {{ $probe }}: {{ merge (dict "httpGet" (dict "path" $path "port" "http")) (index $own $probe) | toJson }}
          {{- end }}
          {{- if eq $component "api" }}
          # It goes on serving until the Service has stopped sending requests to it.
          lifecycle:
            preStop:
              exec: {command: [sleep, "5"]}
          {{- end }}
          resources: {{ toJson $own.resources }}
          securityContext:
            readOnlyRootFilesystem: true
            {{- if and $isRunner (eq $own.rights "privileged") }}
            privileged: true
            {{- else }}
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            {{- if $isRunner }}
            # A sandbox has namespaces and a /proc of its own, which the default profiles forbid.
            procMount: Unmasked
            seccompProfile: {type: Unconfined}
            appArmorProfile: {type: Unconfined}
            {{- else }}
            seccompProfile: {type: RuntimeDefault}
            {{- end }}
            {{- end }}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            {{- if $hasModels }}
            - {name: models, mountPath: /etc/reprise, readOnly: true}
            {{- end }}
            {{- range $own.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - {{ merge (dict "name" "data") ($own.dataVolume | default (dict "emptyDir" dict)) | toJson }}
        - {name: tmp, emptyDir: {}}
        {{- if $hasModels }}
        - {name: models, configMap: {name: {{ $name }}-models}}
        {{- end }}
        {{- range $own.volumes }}
        - {{ toJson . }}
        {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "reprise.metadata" (list $ $component) | nindent 2 }}
spec:
  maxUnavailable: {{ $own.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- $pods | nindent 6 }}
{{- if $own.autoscaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "reprise.metadata" (list $ $component) | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ $name }}-{{ $component }}}
  minReplicas: {{ $own.replicas }}
  maxReplicas: {{ $own.autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ $own.autoscaling.cpuPercent }}}
    {{- range $own.autoscaling.metrics }}
    - {{ toJson . }}
    {{- end }}
  behavior:
    # As long as a sandbox stays warm, since one that is lost takes its background processes with it.
    scaleDown:
      stabilizationWindowSeconds: 600
      policies: [{type: Pods, value: 1, periodSeconds: 60}]
{{- end }}
{{- end }}
