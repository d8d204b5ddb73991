groups:
  - name: vnfkit
    rules:
      - alert: VnfkitProgramDown
        expr: up{job=~"vnfkit.*"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Nothing answers at {{ $labels.instance }}"
          description: "See systemctl status for that program, and the key metrics in its config."

  - name: lbd
    rules:
      - alert: LbdServiceUnavailable
        # A removed service lingers while it has flows, with no weights.
        expr: vnfkit_lbd_service_available == 0 and on (instance, service) vnfkit_lbd_backend_weight > 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "No backend of {{ $labels.service }} takes new flows"
          description: "lbd status says why each is down or drained."
      - alert: LbdBackendDown
        expr: vnfkit_lbd_backend_up == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.backend }} of {{ $labels.service }} fails its checks"
          description: "lbd status has the result of the last check."
      - alert: LbdFlowTableNearlyFull
        expr: vnfkit_lbd_established_flows / vnfkit_lbd_max_flows > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "lbd's flow table is {{ $value | humanizePercentage }} full"
          description: "Raise max_flows, or shorten the services' idle timeouts."
      - alert: LbdCannotForward
        expr: rate(vnfkit_lbd_service_dropped_packets_total{reason=~"table_full|no_source_port|no_route|rewrite_failed"}[2m]) > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "lbd drops packets of {{ $labels.service }}: {{ $labels.reason }}"
          description: "lbd has run out of flows or source ports, or has no way to a backend or a client."
      - alert: LbdFault
        expr: vnfkit_lbd_fault == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "lbd cannot keep its filters, tables or routes in place"
          description: "Its log names the cause and the cure."

  - name: dpid
    rules:
      - alert: DpidAtFlowLimit
        expr: rate(vnfkit_dpid_overflow_packets_total[2m]) > 0
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "dpid's flow table is full, so new flows are dropped or pass unread"
          description: "Raise max_flows."
      - alert: DpidBehind
        expr: rate(vnfkit_dpid_lost_copies_total[2m]) > 0 or rate(vnfkit_dpid_overload_packets_total[2m]) > 0
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "dpid loses packets that it needs to name flows"
          description: "Raise workers or buffer_mib."
      - alert: DpidFault
        expr: vnfkit_dpid_fault == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "dpid cannot watch an interface, use its tap or write its records"
          description: "dpid status names the cause."

  - name: tcshape
    rules:
      - alert: TcshapeFault
        expr: vnfkit_tcshape_fault == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The limits in force are not those of the file"
          description: "The log of tcshape names the cause."
      - alert: TcshapePeerOverLimit
        expr: rate(vnfkit_tcshape_peer_dropped_packets_total[5m]) > rate(vnfkit_tcshape_peer_packets_total[5m])
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "{{ or $labels.as_id \"Unlisted traffic\" }} loses most of its packets at the {{ $labels.direction }} of {{ $labels.interface }}"
          description: "The sender does not slow down to the limit. tcshape show has the rates."

  - name: vnuioad
    rules:
      - alert: VnuioadWithoutLibvirt
        expr: vnfkit_vnuioad_libvirt_connected == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "vnuioad cannot reach libvirt, and places no guest"
          description: "See systemctl status libvirtd."
      - alert: VnuioadGuestHasNoRoom
        expr: vnfkit_vnuioad_guest_state{state="no_room"} == 1
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "No node has room for the busy guest {{ $labels.domain }}"
          description: "vnuioad explain DOMAIN says what each node lacks."
      - alert: VnuioadActionFailed
        expr: increase(vnfkit_vnuioad_action_failures_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "vnuioad failed to {{ $labels.action }} a guest"
          description: "Its log names the guest and the cause."
