find_package(Threads REQUIRED)
pkg_check_modules(DPID REQUIRED IMPORTED_TARGET libndpi>=4.2 libpcap libfixbuf>=2.4)

vnf_add_program(dpid
  SOURCES capture.c client.c config.c confine.c daemon.c decode.c definitions.c inspect.c ipfix.c
    keeper.c output.c queries.c record.c rule.c rules.c tally.c totals.c tracker.c worker.c
  LIBRARIES vnf_static PkgConfig::DPID Threads::Threads)

vnf_install_unit(dpid)
install(FILES dpid.sysusers DESTINATION lib/sysusers.d RENAME vnfkit-dpid.conf COMPONENT dpid)
