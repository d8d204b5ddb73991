set(module ${PROJECT_SOURCE_DIR}/kernel/halo)
target_sources(vnf_objects PRIVATE halo.c kernel.c query.c threads.c tuples.c ${module}/engine.c)

# The module's sources, laid out for DKMS. Nothing here needs kernel headers.
set(dkms src/vnf-halo-${PROJECT_VERSION})
configure_file(${module}/dkms.conf.in dkms.conf @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/dkms.conf DESTINATION ${dkms} COMPONENT halo-dkms)
install(FILES ../table/layout.h DESTINATION ${dkms}/libvnf/table COMPONENT halo-dkms)
install(DIRECTORY ${module} DESTINATION ${dkms}/kernel COMPONENT halo-dkms
  FILES_MATCHING PATTERN Kbuild PATTERN *.h PATTERN *.c PATTERN *.mod.c EXCLUDE)
