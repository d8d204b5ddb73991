# Each release of nDPI changes its API.
vnf_optional_program(dpid common_frames libndpi>=4.2 libndpi<4.3 libfixbuf>=2.4)
vnf_add_program(dpid LIBRARIES vnf_static Threads::Threads)

vnf_install_unit(dpid)
install(FILES dpid.sysusers DESTINATION lib/sysusers.d RENAME vnfkit-dpid.conf COMPONENT dpid)
