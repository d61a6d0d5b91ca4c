// Each channel of an RGBA pixel becomes its mean over 3 x 3 pixels.
extern "C" __global__ void box_blur(unsigned char* out, const unsigned char* in, int rows, int columns) {
    int byte = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y, sum = 0;
    if (byte >= 4 * columns || row >= rows) return;
    for (int y = row - 1; y <= row + 1; ++y)
        for (int x = byte / 4 - 1; x <= byte / 4 + 1; ++x)
            sum += in[4 * ((size_t)min(max(y, 0), rows - 1) * columns + min(max(x, 0), columns - 1)) + byte % 4];
    out[4 * (size_t)row * columns + byte] = sum / 9;
}
