find_package(Threads REQUIRED)
find_library(PFM_LIBRARY pfm REQUIRED)
pkg_check_modules(NUMA REQUIRED IMPORTED_TARGET numa)

vnf_add_program(vnuioad
  SOURCES
    config.c
    observe/calibration.c observe/counters.c observe/definition.c observe/facts.c observe/fleet.c
    observe/links.c observe/load.c observe/meter.c observe/ovs.c observe/pages.c observe/uplink.c
    observe/wiring.c
    policy/explain.c policy/ledger.c policy/packing.c policy/plan.c policy/policy.c policy/seat.c
    act/act.c act/arrival.c act/define.c act/layout.c act/record.c
    daemon/daemon.c daemon/dispatch.c daemon/exporter.c daemon/hypervisor.c daemon/report.c
    daemon/workers.c
    sim/scenario.c sim/scenario_file.c sim/simulator.c
    cli/client.c cli/hook.c cli/machine.c cli/place.c cli/record.c cli/simulate.c
  LIBRARIES support_virt PkgConfig::NUMA ${PFM_LIBRARY} Threads::Threads)

vnf_install_unit(vnuioad)
vnf_install_template(qemu-hook.in @host_etc@/libvirt/hooks/qemu.d/vnuioad vnuioad PROGRAM)
