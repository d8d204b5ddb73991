target_sources(vnf_objects PRIVATE pages.c seed.c simd.c sized.c tun.c)
