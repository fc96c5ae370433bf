# promtool test rules alerts.test.yml
rule_files: [alerts.yml]
tests:
  - name: a site that is well, or has had trouble only for a moment, raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="lariat", instance="a"}', values: 1x60}
      - {series: 'lariat_server_database_up{job="lariat", instance="a"}', values: 1x60}
      - {series: 'lariat_server_waiting_writes{job="lariat", instance="a"}', values: 20x60}
      - {series: 'lariat_server_disk_free_bytes{job="lariat", instance="a"}', values: 9000000000x60}
      - {series: 'lariat_server_certificate_expiry_timestamp_seconds{job="lariat", instance="a"}', values: 5000000x60}
      - {series: 'lariat_server_certificate_reload_failed{job="lariat", instance="a"}', values: 0x55 1x4}
      - {series: 'lariat_server_http_refusals_total{job="lariat", instance="a", reason="no_room"}', values: 3x60}
      - {series: 'lariat_server_dhcp_silences_total{job="lariat", instance="a", reason="unknown_mac"}', values: 0+50x60}
      - {series: 'lariat_server_dhcp_silences_total{job="lariat", instance="a", reason="pool_full"}', values: 0x60}
      - {series: 'lariat_server_bmc_sessions_total{job="lariat", instance="a"}', values: 0+100x60}
      - {series: 'lariat_server_bmc_errors_total{job="lariat", instance="a", reason="unreachable"}', values: 0+2x60}
      - {series: 'lariat_server_bmc_errors_total{job="lariat", instance="a", reason="login_refused"}', values: 0x60}
      - {series: 'lariat_server_build_duration_seconds_bucket{job="lariat", instance="a", le="1800.0"}', values: 0+1x60}
      - {series: 'lariat_server_build_duration_seconds_bucket{job="lariat", instance="a", le="3600.0"}', values: 0+1x60}
      - {series: 'lariat_server_build_duration_seconds_bucket{job="lariat", instance="a", le="+Inf"}', values: 0+1x60}
      - {series: 'lariat_site_servers{job="lariat", instance="a", state="down"}', values: 0x60}
      - {series: 'lariat_site_hosts{job="lariat", instance="a", state="failed"}', values: 0x60}
      - {series: 'lariat_site_inactive_hosts{job="lariat", instance="a"}', values: 0x60}
      - {series: 'lariat_site_host_configs{job="lariat", instance="a", state="current"}', values: 50x60}
      - {series: 'lariat_site_host_configs{job="lariat", instance="a", state="drifted"}', values: 0x50 1x9}
      - {series: 'lariat_site_rollouts{job="lariat", instance="a", state="failed"}', values: 0x60}
      - {series: 'lariat_site_sync_state{job="lariat", instance="a", state="in_sync"}', values: 1x60}
      - {series: 'lariat_site_pool_addresses{job="lariat", instance="a", subnet="private"}', values: 50x60}
      - {series: 'lariat_site_pool_addresses_used{job="lariat", instance="a", subnet="private"}', values: 45x60}
      - {series: 'lariat_site_subnet_addresses{job="lariat", instance="a", subnet="private"}', values: 190x60}
      - {series: 'lariat_site_subnet_addresses_used{job="lariat", instance="a", subnet="private"}', values: 100x60}
      - {series: 'lariat_site_failing_webhooks{job="lariat", instance="a"}', values: 0x60}
      - {series: 'lariat_site_client_certificate_expiry_timestamp_seconds{job="lariat", instance="a"}', values: 5000000x60}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 60m, exp_samples: []}

  - name: each alert fires once for its trouble
    interval: 1m
    input_series:
      - {series: 'up{job="lariat", instance="a"}', values: 0x60}
      - {series: 'lariat_server_database_up{job="lariat", instance="a"}', values: 0x60}
      - {series: 'lariat_server_waiting_writes{job="lariat", instance="a"}', values: 9000x60}
      - {series: 'lariat_server_disk_free_bytes{job="lariat", instance="a"}', values: 1000000000x60}
      - {series: 'lariat_server_certificate_expiry_timestamp_seconds{job="lariat", instance="a"}', values: 1000000x60}
      - {series: 'lariat_server_certificate_reload_failed{job="lariat", instance="a"}', values: 1x60}
      - {series: 'lariat_server_http_refusals_total{job="lariat", instance="a", reason="no_room"}', values: 0+5x60}
      - {series: 'lariat_server_dhcp_silences_total{job="lariat", instance="a", reason="pool_full"}', values: 0+5x60}
      - {series: 'lariat_server_bmc_sessions_total{job="lariat", instance="a"}', values: 0+100x60}
      - {series: 'lariat_server_bmc_errors_total{job="lariat", instance="a", reason="unreachable"}', values: 0+60x60}
      - {series: 'lariat_server_bmc_errors_total{job="lariat", instance="a", reason="login_refused"}', values: 0x30 1x29}
      - {series: 'lariat_server_build_duration_seconds_bucket{job="lariat", instance="a", le="1800.0"}', values: 0x60}
      - {series: 'lariat_server_build_duration_seconds_bucket{job="lariat", instance="a", le="3600.0"}', values: 0+1x60}
      - {series: 'lariat_server_build_duration_seconds_bucket{job="lariat", instance="a", le="+Inf"}', values: 0+1x60}
      - {series: 'lariat_site_servers{job="lariat", instance="a", state="down"}', values: 1x60}
      - {series: 'lariat_site_hosts{job="lariat", instance="a", state="failed"}', values: 2x60}
      - {series: 'lariat_site_inactive_hosts{job="lariat", instance="a"}', values: 2x60}
      - {series: 'lariat_site_host_configs{job="lariat", instance="a", state="drifted"}', values: 1x60}
      - {series: 'lariat_site_rollouts{job="lariat", instance="a", state="failed"}', values: 1x60}
      - {series: 'lariat_site_sync_state{job="lariat", instance="a", state="in_sync"}', values: 0x60}
      - {series: 'lariat_site_pool_addresses{job="lariat", instance="a", subnet="private"}', values: 50x60}
      - {series: 'lariat_site_pool_addresses_used{job="lariat", instance="a", subnet="private"}', values: 46x60}
      - {series: 'lariat_site_subnet_addresses{job="lariat", instance="a", subnet="private"}', values: 190x60}
      - {series: 'lariat_site_subnet_addresses_used{job="lariat", instance="a", subnet="private"}', values: 180x60}
      - {series: 'lariat_site_failing_webhooks{job="lariat", instance="a"}', values: 1x60}
      - {series: 'lariat_site_client_certificate_expiry_timestamp_seconds{job="lariat", instance="a"}', values: 1000000x60}
      - {series: 'lariat_site_hosts{job="lariat", instance="b", state="failed"}', values: 2x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="LariatDown"}', value: 1}
          - {labels: '{alertname="LariatDatabaseDown"}', value: 1}
          - {labels: '{alertname="LariatDatabaseSlow"}', value: 1}
          - {labels: '{alertname="LariatDiskFilling"}', value: 1}
          - {labels: '{alertname="LariatCertificateExpiring"}', value: 1}
          - {labels: '{alertname="LariatCertificateUnusable"}', value: 1}
          - {labels: '{alertname="LariatTurningClientsAway"}', value: 1}
          - {labels: '{alertname="LariatDhcpUnanswered"}', value: 1}
          - {labels: '{alertname="LariatBmcLoginRefused"}', value: 1}
          - {labels: '{alertname="LariatBmcsFailing"}', value: 1}
          - {labels: '{alertname="LariatBuildsSlow"}', value: 1}
          - {labels: '{alertname="LariatServerMissing"}', value: 1}
          - {labels: '{alertname="LariatBuildsFailed"}', value: 1}
          - {labels: '{alertname="LariatHostsSilent"}', value: 1}
          - {labels: '{alertname="LariatConfigNotHeld"}', value: 1}
          - {labels: '{alertname="LariatRolloutFailed"}', value: 1}
          - {labels: '{alertname="LariatNotInSync"}', value: 1}
          - {labels: '{alertname="LariatPoolFilling"}', value: 1}
          - {labels: '{alertname="LariatSubnetFilling"}', value: 1}
          - {labels: '{alertname="LariatWebhookFailing"}', value: 1}
          - {labels: '{alertname="LariatClientCertificateExpiring"}', value: 1}
