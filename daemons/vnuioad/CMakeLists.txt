find_package(Threads REQUIRED)
find_library(PFM_LIBRARY pfm REQUIRED)
pkg_check_modules(NUMA REQUIRED IMPORTED_TARGET numa)

vnf_add_program(vnuioad LIBRARIES common_virt PkgConfig::NUMA ${PFM_LIBRARY} Threads::Threads)

vnf_install_unit(vnuioad)
vnf_install_template(qemu-hook.in @host_etc@/libvirt/hooks/qemu.d/vnuioad vnuioad PROGRAM)
