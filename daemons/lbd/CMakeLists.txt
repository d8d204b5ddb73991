find_package(Threads REQUIRED)

add_subdirectory(health)
add_subdirectory(load)
vnf_add_bpf(lb lb/lb.bpf.c)

vnf_add_program(lbd
  SOURCES
    announce.c balancer.c client.c commands.c company.c config.c config_values.c datapath.c
    errands.c exporter.c flows.c fragment.c hooks.c lock.c network.c outlet.c pool.c
    preflight.c publish.c reset.c status.c sweep.c watch.c weights.c
  LIBRARIES lb_bpf lbd_health lbd_load sharing vnf_static Threads::Threads)

vnf_install_unit(lbd)
