# observe/ndpi_adapter.c follows the changes in nDPI's API.
vnf_optional_program(dpid common_frames libndpi>=4.2 libndpi<6 libfixbuf>=2.4 libcrypto>=3
  libarchive)
vnf_add_program(dpid LIBRARIES vnf_static Threads::Threads)

# The list of domains is built in, so that dpid names the same wherever it runs from.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS domains.txt)
file(READ domains.txt domains)
string(REPLACE "\"" "\\\"" domains "${domains}")
string(REPLACE "\n" "\\n" domains "${domains}")
file(CONFIGURE OUTPUT generated/domains.txt.h @ONLY CONTENT
  "static const char built_in_domains[] = \"@domains@\";\n")
target_include_directories(dpid_core SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)

vnf_install_unit(dpid)
install(FILES dpid.sysusers DESTINATION lib/sysusers.d RENAME vnfkit-dpid.conf COMPONENT dpid)
install(FILES domains.txt DESTINATION ${CMAKE_INSTALL_DATADIR}/vnfkit COMPONENT dpid)
