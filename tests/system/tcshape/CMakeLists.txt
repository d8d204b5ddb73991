vnf_add_bpf(marker marker.bpf.c)
add_custom_target(tcshape_marker ALL)
add_dependencies(tcshape_marker marker_skeleton)
