vnf_optional_program(vnuioad common_virt numa -lpfm)
vnf_add_program(vnuioad LIBRARIES Threads::Threads)

vnf_install_unit(vnuioad)
vnf_install_template(qemu-hook.in @host_etc@/libvirt/hooks/qemu.d/vnuioad vnuioad PROGRAM)
