vnf_add_bpf(tcshape tcshape/tcshape.bpf.c)
vnf_add_program(tcshape
  SOURCES
    apply.c company.c converge.c datapath.c diff.c entry.c filters.c host.c htb.c key.c
    layout.c legacy.c limit.c links.c notes.c paths.c peers.c place.c policy.c roster.c rtnl.c
    set.c show.c usage.c watch.c
  LIBRARIES tcshape_bpf sharing vnf_static)

vnf_install_unit(tcshape)
