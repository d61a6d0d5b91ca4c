// The module of the extension that the tests load, and its functions that need no kernel of their own.
#include <torch/extension.h>

#include <map>

using torch::Tensor;
using Numbers = std::vector<int64_t>;

Tensor scale(Tensor x, double factor);
Tensor number(Tensor matrix);
void poke(Tensor x, int offset);
Tensor total(Tensor x, bool clears);

// Calls the method of this name. Each test compares it with PyTorch's own.
std::vector<Tensor> apply(const std::string& method, const Tensor& x, const Numbers& given) {
    if (method == "view") return {x.view(given)};
    if (method == "reshape") return {x.reshape(given)};
    if (method == "flatten") return {x.flatten(given[0], given[1])};
    if (method == "squeeze") return {given.empty() ? x.squeeze() : x.squeeze(given[0])};
    if (method == "unsqueeze") return {x.unsqueeze(given[0])};
    if (method == "permute") return {x.permute(given)};
    if (method == "transpose") return {x.transpose(given[0], given[1])};
    if (method == "expand") return {x.expand(given)};
    if (method == "narrow") return {x.narrow(given[0], given[1], given[2])};
    if (method == "select") return {x.select(given[0], given[1])};
    if (method == "slice") return {x.slice(given[0], given[1], given[2], given[3])};
    if (method == "split") return x.split(given[0], given[1]);
    if (method == "chunk") return x.chunk(given[0], given[1]);
    if (method == "unbind") return x.unbind(given[0]);
    if (method == "unbind_on_host") return x.cpu().unbind(0);
    if (method == "contiguous") return {x.contiguous()};
    if (method == "clone") return {x.clone()};
    if (method == "zeros_like") return {torch::zeros_like(x)};
    if (method == "round_trip") return {x.cpu().cuda()};
    AT_ERROR("there is no method ", method);
}

std::map<std::string, Tensor> kept;

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
    m.doc() = "For the tests";
    m.def("scale", &scale, "Scales and adds one", py::arg("x"), py::arg("factor") = 2.0);
    m.def("number", &number).def("poke", &poke).def("total", &total).def("apply", &apply);
    m.def("cast", [](const Tensor& x, at::ScalarType type) { return x.to(type); });
    m.def("retype", [](const Tensor& x, at::ScalarType type) { return x.view(type); });
    m.def("copy", [](Tensor& target, const Tensor& source) { return target.copy_(source); });
    m.def("factories", [](const Tensor& like) {
        auto options = torch::TensorOptions().dtype(torch::kInt32).device(like.device());
        return std::make_tuple(torch::ones({2, 3}, like.options()), torch::full({2}, 7, options), torch::full({1}, 2.5), torch::arange(1, 8, 3, torch::kCUDA),
                               torch::tensor({1.5, 2.5}, like.options()), torch::empty({0, 4}, options), torch::full_like(like, -3));
    });
    m.def("scalars", [](int small, int64_t large, float real, bool flag, std::string text, at::IntArrayRef sizes, std::tuple<int, double> pair) {
        return std::make_tuple(small + 1, large + 1, real / 2, !flag, text + "\x1b", sizes.vec(), std::get<1>(pair));
    });
    m.def("first_given", [](c10::optional<Tensor> maybe, at::TensorList others) { return maybe ? *maybe : others.empty() ? Tensor() : others[0]; });
    m.def("describe", [](int) { return "an integer"; }).def("describe", [](const Tensor&) { return "a tensor"; });
    m.def("item", [](const Tensor& x) { return x.item<double>(); });
    m.def("double_on_host", [](Tensor counts, const Tensor&) {
        auto each = counts.accessor<int64_t, 1>();
        for (int64_t index = 0; index < each.size(0); index++) each[index] *= 2;
    });
    m.def("keep", [](const Tensor& x, bool copies) { kept["x"] = copies ? x.clone() : x; });
    m.def("kept", [] { return kept["x"]; });
    m.def("say", [](const std::string& text) { printf("%s\n", text.c_str()); });
}
