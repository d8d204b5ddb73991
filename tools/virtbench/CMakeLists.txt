pkg_check_modules(LIBVIRT_QEMU REQUIRED IMPORTED_TARGET libvirt-qemu)

vnf_add_program(virtbench
  SOURCES
    advice.c affinity.c agent.c child.c compare.c figure.c html.c interrupt.c iperf.c layouts.c
    lease.c matrix.c page.c probes.c progress.c publish.c results.c results_json.c rig.c settings.c
    shell.c side.c stats.c study.c survey.c terminal.c vm.c
  LIBRARIES support_virt PkgConfig::LIBVIRT_QEMU)
