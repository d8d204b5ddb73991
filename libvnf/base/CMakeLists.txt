target_sources(vnf_objects PRIVATE kernel.c pages.c seed.c simd.c sized.c tun.c xdp_features.c)
