install(FILES alerts.yml dashboard.json prometheus.yml
  DESTINATION ${CMAKE_INSTALL_DATADIR}/vnfkit/monitoring COMPONENT monitoring)
