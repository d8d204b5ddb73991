find_package(Threads REQUIRED)
pkg_check_modules(DPID REQUIRED IMPORTED_TARGET libndpi libfixbuf>=2.4)
if(NOT DPID_libndpi_VERSION MATCHES "^4\\.2(\\.|$)")
  message(FATAL_ERROR "dpid needs nDPI 4.2, not ${DPID_libndpi_VERSION}: each release changes the API")
endif()

vnf_add_program(dpid LIBRARIES common_frames vnf_static PkgConfig::DPID Threads::Threads)

vnf_install_unit(dpid)
install(FILES dpid.sysusers DESTINATION lib/sysusers.d RENAME vnfkit-dpid.conf COMPONENT dpid)
