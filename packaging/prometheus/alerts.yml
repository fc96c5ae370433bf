# Example alerts, for a job named `lariat` that scrapes each of one site's servers.
# Every server gives the site's series, so those are taken by `max without (instance)`.
groups:
  - name: lariat-servers
    rules:
      - alert: LariatDown
        expr: up{job="lariat"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer"
      - alert: LariatDatabaseDown
        expr: lariat_server_database_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot use its database: its /readyz says why"
      - alert: LariatDatabaseSlow
        expr: lariat_server_waiting_writes > 4000
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The database is not keeping up with {{ $labels.instance }}"
      - alert: LariatDiskFilling
        expr: lariat_server_disk_free_bytes < 2e9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The data folder of {{ $labels.instance }} has under 2 GB: try `lariat image prune`"
      - alert: LariatCertificateExpiring
        expr: lariat_server_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The --tls-cert of {{ $labels.instance }} expires within 14 days"
      - alert: LariatCertificateUnusable
        expr: lariat_server_certificate_reload_failed == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} could not start with its --tls-cert and --tls-key: see its log"
      - alert: LariatTurningClientsAway
        expr: rate(lariat_server_http_refusals_total{reason=~"too_many_connections|no_room"}[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps refusing clients ({{ $labels.reason }})"
      - alert: LariatDhcpUnanswered
        expr: rate(lariat_server_dhcp_silences_total{reason=~"pool_full|not_stored|held_by_stranger|wrong_network"}[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Machines get no address from {{ $labels.instance }} ({{ $labels.reason }})"
      - alert: LariatBmcLoginRefused
        expr: increase(lariat_server_bmc_errors_total{reason="login_refused"}[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A BMC has refused Lariat's login"
      - alert: LariatBmcsFailing
        expr: >
          sum by (job) (rate(lariat_server_bmc_errors_total[30m]))
          / sum by (job) (rate(lariat_server_bmc_sessions_total[30m])) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Over a quarter of the sessions with BMCs fail"
      - alert: LariatBuildsSlow
        expr: histogram_quantile(0.9, sum by (job, le) (rate(lariat_server_build_duration_seconds_bucket[2h]))) > 1800
        labels: {severity: info}
        annotations:
          summary: "Over a tenth of the installs take more than 30 minutes"

  - name: lariat-site
    rules:
      - alert: LariatServerMissing
        expr: max without (instance) (lariat_site_servers{state="down"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "One of the site's servers is down"
      - alert: LariatBuildsFailed
        expr: max without (instance) (lariat_site_hosts{state="failed"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Hosts have failed: see `lariat overview`"
      - alert: LariatHostsSilent
        expr: max without (instance) (lariat_site_inactive_hosts) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Built hosts have stopped checking in"
      - alert: LariatConfigNotHeld
        expr: max without (instance) (lariat_site_host_configs{state=~"drifted|failed|rolled_back|error"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Hosts are not as their roles say: see `lariat recap config = {{ $labels.state }}`"
      - alert: LariatRolloutFailed
        expr: max without (instance) (lariat_site_rollouts{state="failed"}) > 0
        labels: {severity: warning}
        annotations:
          summary: "A rollout has failed, and waits to be resumed or aborted"
      - alert: LariatNotInSync
        expr: max without (instance) (lariat_site_sync_state{state="in_sync"}) == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The inventory does not follow Git: see `lariat sync status`"
      - alert: LariatPoolFilling
        expr: max without (instance) (lariat_site_pool_addresses_used / lariat_site_pool_addresses) > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The DHCP pool of {{ $labels.subnet }} is over 90 % full"
      - alert: LariatSubnetFilling
        expr: max without (instance) (lariat_site_subnet_addresses_used / lariat_site_subnet_addresses) > 0.9
        labels: {severity: info}
        annotations:
          summary: "Hosts have over 90 % of the addresses of {{ $labels.subnet }}"
      - alert: LariatWebhookFailing
        expr: max without (instance) (lariat_site_failing_webhooks) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "A webhook's deliveries fail: see `lariat webhook list`"
      - alert: LariatClientCertificateExpiring
        expr: max without (instance) (lariat_site_client_certificate_expiry_timestamp_seconds) - time() < 30 * 86400
        labels: {severity: warning}
        annotations:
          summary: "A certificate from `lariat client issue` expires within 30 days"
