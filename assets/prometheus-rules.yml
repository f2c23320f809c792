# Alerts for the metrics of `heaptop serve`. Add this file to `rule_files` in prometheus.yml.
groups:
  - name: heaptop
    rules:
      - alert: HeaptopLeak
        # A cache that fills after a restart looks like a leak for some minutes.
        expr: heaptop_leak_bytes_per_second > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.holder }} is leaking in {{ $labels.program }} on {{ $labels.instance }}"
          description: >-
            Process {{ $labels.pid }} gains about {{ $value | humanize1024 }}B a second.
            {{ if $labels.site }}The memory is allocated at {{ $labels.site }}.{{ end }}

      - alert: HeaptopMemoryRunsOut
        expr: heaptop_leak_time_left_seconds < 3600
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.program }} on {{ $labels.instance }} runs out of memory in about {{ $value | humanizeDuration }}"
          description: >-
            {{ $labels.holder }} is leaking in process {{ $labels.pid }}. The first limit is that of its {{ $labels.limit }}.

      # The remaining alerts say that a leak could go unnoticed.
      - alert: HeaptopNoVerdict
        expr: heaptop_verdict{verdict="unknown"} == 1
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "heaptop cannot tell whether {{ $labels.program }} on {{ $labels.instance }} leaks"
          description: Run `heaptop why {{ $labels.pid }}` there. It says which evidence is missing.

      - alert: HeaptopCannotWatch
        expr: heaptop_process_unwatched{reason!="not_a_runtime"} == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "heaptop does not watch {{ $labels.program }} on {{ $labels.instance }}"
          description: "Process {{ $labels.pid }}: {{ $labels.detail }}."

      - alert: HeaptopNotRecording
        expr: heaptop_process_recording == 0
        labels:
          severity: warning
        annotations:
          summary: "heaptop has stopped recording {{ $labels.program }} on {{ $labels.instance }}"
          description: Its log has the cause. Mend that, and restart heaptop.

      - alert: HeaptopDown
        expr: up == 0 and on (job, instance) last_over_time(heaptop_build_info[1d])
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "heaptop on {{ $labels.instance }} does not answer"
          description: No leak on that machine is reported until it does.
