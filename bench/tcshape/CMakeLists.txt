add_executable(tcshape_blast blast.c)
add_executable(tcshape_path path.c)
