/* `make install`, after its tree has been moved: users' programs build against it, and run. */
#include "abi/installed.h"

static void expect_to_run(const char *program)
{
    EXPECT_CONTAINS(shell(scratch_text("\"$bin/tutti\" run -n 2 %s", program)),
                    "rank 1 of 2: allreduce and allgather are right");
}

TEST(install, holds_no_path_to_where_it_was)
{
    install_and_move("readelf");
    EXPECT_TEXT(shell("find moved -name '*.la' -o -lname '/*'"), "");
    EXPECT_TEXT(shell("readelf -d \"$bin/tutti\" \"$lib\"/*.so \"$lib\"/tutti/*.so >dynamic\n"
                      "sed -n '/PATH.*[:[]\\//p' dynamic"),
                "");
    EXPECT_CONTAINS(shell("cat dynamic"), "soname: [libtutti.so.1]");
    EXPECT_CONTAINS(shell("ldd \"$lib/libnccl-net-tutti.so\" | grep libtutti"), "/moved/");
    EXPECT_CONTAINS(shell("LD_DEBUG=files \"$bin/tutti\" bench barrier 2>&1 | grep 'calling init'"),
                    "/tutti/algorithms.so");
    EXPECT_TEXT(shell("LD_DEBUG=files \"$bin/tutti\" bench barrier 2>&1 | grep 'init.*tutti' |\n"
                      "sed '/\\/moved\\//d'"),
                "");
}

TEST(install, preloads_the_mpi_plugin_from_where_it_now_is)
{
    install_and_move("grep");
    EXPECT_CONTAINS(shell("\"$bin/tutti\" exec grep libtutti-mpi /proc/self/maps"), "/moved/");
    EXPECT_CONTAINS(
        shell(
            "mv moved 'moved again'\n"
            "\"$scratch/moved again${bin#*/moved}/tutti\" exec grep libtutti-mpi /proc/self/maps"),
        "/moved again/");
}

TEST(install, serves_c_and_cxx_through_pkg_config)
{
    install_and_move("cc c++ pkg-config");
    shell("flags=$(PKG_CONFIG_PATH=\"$lib/pkgconfig\" pkg-config --cflags --libs tutti)\n"
          "strict='-Wall -Wextra -pedantic -Werror'\n"
          "cc -std=c99 $strict \"$hello\" $flags -o in_c\n"
          "c++ -std=c++11 $strict -x c++ \"$hello\" $flags -o in_cxx");
    expect_to_run("./in_c");
    expect_to_run("./in_cxx");
}

TEST(install, serves_c_and_cxx_through_cmake)
{
    install_and_move("cc c++ cmake");
    scratch_file("CMakeLists.txt", "cmake_minimum_required(VERSION 3.13)\n"
                                   "project(hello C CXX)\n"
                                   "find_package(tutti 0.1 REQUIRED)\n"
                                   "link_libraries(tutti::tutti)\n"
                                   "add_executable(in_c hello.c)\n"
                                   "add_executable(in_cxx hello.cc)\n");
    shell("cp \"$hello\" hello.c; cp \"$hello\" hello.cc\n"
          "cmake -B out -DCMAKE_PREFIX_PATH=\"$lib/cmake\"; cmake --build out");
    expect_to_run("out/in_c");
    expect_to_run("out/in_cxx");
}

TEST(install, is_undone_by_uninstall)
{
    install_and_move("make");
    EXPECT_TEXT(shell("make -C \"$build\" uninstall DESTDIR=\"$PWD/moved\" >&2\n"
                      "find moved ! -type d"),
                "");
}
