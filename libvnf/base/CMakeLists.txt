target_sources(vnf_objects PRIVATE kernel.c options.c pages.c tun.c xdp_features.c)
