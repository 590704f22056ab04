/* Waits its turn for a card, runs a kernel, and says where it ran.
 *
 *     nvcc kernel.cu $(pkg-config --cflags --libs gpuset)
 */
#include <cstdio>
#include <gpuset.h>

__global__ void add_up(int *sum)
{
    atomicAdd(sum, threadIdx.x);
}

int main()
{
    const char *request[] = {"mem=1G", "note=example kernel", nullptr};
    gpuset_gpus *lease, *current;
    if (gpuset_acquire(request, nullptr, nullptr, &lease) != GPUSET_OK) {
        std::fprintf(stderr, "%s\n", gpuset_error());
        return 1;
    }

    /* Here cudaGetDevice would say 0, whichever card is to come. */
    if (gpuset_current(&current) == GPUSET_NO_CONTEXT)
        std::puts("no context yet");
    gpuset_release(current);

    int *total = nullptr, sum = 0;
    cudaSetDevice(gpuset_cuda_index(lease, 0));
    cudaMalloc(&total, sizeof sum);
    cudaMemset(total, 0, sizeof sum);
    add_up<<<1, 100>>>(total);
    cudaMemcpy(&sum, total, sizeof sum, cudaMemcpyDeviceToHost);
    cudaError_t failure = cudaGetLastError();
    if (failure || gpuset_current(&current) != GPUSET_OK) {
        std::fprintf(stderr, "%s\n", failure ? cudaGetErrorString(failure) : gpuset_error());
        return 1;
    }
    std::printf("sum %d on GPU %d (%s)\n", sum, gpuset_index(current, 0), gpuset_uuid(current, 0));
    gpuset_release(current);
    cudaDeviceReset(); /* the card is free for others only once the context has gone */
    gpuset_release(lease);
}
