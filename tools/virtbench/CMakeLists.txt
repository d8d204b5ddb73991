pkg_check_modules(LIBVIRT_QEMU REQUIRED IMPORTED_TARGET libvirt-qemu)

vnf_add_program(virtbench LIBRARIES common_virt PkgConfig::LIBVIRT_QEMU)
