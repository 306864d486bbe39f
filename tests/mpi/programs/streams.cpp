// Writes files through C++ streams and std::filesystem.
#define OMPI_SKIP_MPICXX
#include <mpi.h>

#include <filesystem>
#include <fstream>
#include <iostream>

int main() {
    int rank;
    MPI_Init(nullptr, nullptr);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    std::filesystem::create_directories("a/b");
    const auto name = "a/b/" + std::to_string(rank);
    std::ofstream(name + ".new") << "first line\n";
    std::ofstream(name + ".new", std::ios::app) << "second line\n";
    std::fstream(name + ".new").seekp(6) << "LINE";
    std::filesystem::rename(name + ".new", name);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        std::cout << std::ifstream("a/b/1").rdbuf();
        std::filesystem::copy_file("a/b/1", "copy");
        std::filesystem::remove("stale");
    }
    MPI_Finalize();
}
