target_sources(vnf_objects PRIVATE clsact.c error.c hooks.c netlink.c program.c tc.c tcx.c xdp.c)
