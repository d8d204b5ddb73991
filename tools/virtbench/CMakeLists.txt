vnf_optional_program(virtbench common_virt libvirt-qemu)
vnf_add_program(virtbench)
