// Compiles a file with NVRTC, which is given the device header and nothing else. Any warning is a failure.
#include <gpulog/gpulog.hpp>

#include <nvrtc.h>

#include <fstream>
#include <iostream>
#include <sstream>

int main(int count, char** args) {
    if (count != 3) return std::cerr << "Usage: " << args[0] << " SOURCE PTX\n", 2;
    std::ostringstream source;
    source << gpulog::device_header() << std::ifstream(args[1]).rdbuf();
    nvrtcProgram program;
    nvrtcCreateProgram(&program, source.str().c_str(), args[1], 0, nullptr, nullptr);
    const nvrtcResult result = nvrtcCompileProgram(program, 0, nullptr);
    std::size_t bytes = 0;
    nvrtcGetProgramLogSize(program, &bytes);
    std::string log(bytes, '\0');
    nvrtcGetProgramLog(program, log.data());
    if (result != NVRTC_SUCCESS || log[0] != '\0') return std::cerr << log.c_str(), 1;
    nvrtcGetPTXSize(program, &bytes);
    std::string ptx(bytes, '\0');
    nvrtcGetPTX(program, ptx.data());
    return std::ofstream(args[2]) << ptx.c_str() ? 0 : 1;
}
