#include "hal/cuda/graph.h"

#include <array>
#include <utility>

#include "hal/cuda/capture.h"
#include "hal/cuda/fill.h"
#include "hal/cuda/kernel.h"

namespace hotstart::hal::cuda {

struct Node {
  void* native = nullptr;
  /// The source graph goes on naming the kernel that it was made with.
  std::shared_ptr<const gpu::Kernel> kernel;
  std::unique_ptr<Traces> products;
  std::vector<uint64_t> conditions;
  /// For a step that is several pieces of work. Builder and Patcher agree on their order.
  std::vector<std::vector<Node>> parts;
};

namespace {

using Nodes = std::vector<Node>;

void* graph_of(const std::shared_ptr<void>& recording) {
  return static_cast<const CapturedGraph*>(recording.get())->graph.get();
}

/// The library's launches for a product, as a graph that `node` keeps.
void* trace(Node& node, const gpu::Gemm& gemm, Tools& tools) {
  Blas& blas = tools.blas();
  const std::array key = {const_cast<void*>(gemm.a.data), const_cast<void*>(gemm.b.data), gemm.c,
                          reinterpret_cast<void*>(blas.id())};
  return graph_of(node.products->find_or_trace(key, tools.blas_tracer(), [&](void* stream) {
    blas.multiply(gemm, stream);
    return Status();
  }));
}

gpu::Work setter_of(const gpu::Loop& loop, const Node& node, Tools& tools) {
  return {tools.setters().goes_on(node.conditions[0], loop)};
}

/// One condition is for a SWITCH node; otherwise each branch has one, for an IF node.
gpu::Work setters_of(const gpu::Switch& choice, const Node& node, Tools& tools, bool has_switches) {
  if (has_switches) return {tools.setters().branch_taken(node.conditions[0], choice)};
  gpu::Work work;
  for (size_t branch = 0; branch < choice.branches.size(); ++branch) {
    work.emplace_back(tools.setters().is_taken(node.conditions[branch], choice, branch));
  }
  return work;
}

class Builder {
 public:
  Builder(Context& context, Tools& tools) : api_(context.api()), context_(context.native()), tools_(tools) {}

  bool has_products() const { return has_products_; }

  Nodes add(Chain& chain, const gpu::Work& work) {
    Nodes nodes(work.size());
    for (size_t i = 0; i < work.size(); ++i) {
      std::visit([&](const auto& step) { add(chain, step, nodes[i]); }, work[i]);
    }
    return nodes;
  }

 private:
  void add_operation(Chain& chain, const Operation& operation, Node& node) {
    chain.last = node.native = api_.add(chain, operation, context_);
  }

  void add_child(Chain& chain, void* child, Node& node) {
    if (child == nullptr) return;
    api_.add_child(&node.native, chain.graph, chain.dependencies(), chain.dependency_count(), child);
    chain.last = node.native;
  }

  std::span<void* const> add_conditional(Chain& chain, abi::Conditional kind, uint64_t condition, size_t bodies) {
    const Api::Conditional added = api_.add_conditional(chain, kind, condition, bodies, context_);
    chain.last = added.node;
    return added.bodies;
  }

  void add(Chain& chain, const gpu::Launch& launch, Node& node) {
    add_operation(chain, Arguments(api_, launch).call(), node);
    node.kernel = launch.kernel;
  }

  void add(Chain& chain, const gpu::Transfer& transfer, Node& node) { add_operation(chain, transfer, node); }

  void add(Chain& chain, const gpu::Set& set, Node& node) {
    if (set.pattern_bytes == 8) {
      node.parts.push_back(add(chain, split_wide_fill(set)));
    } else {
      add_operation(chain, trimmed(set), node);
    }
  }

  void add(Chain& chain, const gpu::Gemm& gemm, Node& node) {
    has_products_ = true;
    node.products = std::make_unique<Traces>();
    add_child(chain, trace(node, gemm, tools_), node);
  }

  void add(Chain& chain, const gpu::Traced& traced, Node& node) {
    try {
      add_child(chain, graph_of(traced.recording), node);
    } catch (const CallError& error) {
      throw Error(error.code(),
                  fmt::format("a graph cannot take what was captured of a custom call, which must not allocate on its "
                              "stream or hold a conditional node: {}",
                              error.what()));
    }
  }

  /// condition, set, WHILE {body, condition, set}
  void add(Chain& chain, const gpu::Loop& loop, Node& node) {
    node.conditions = {api_.make_condition(chain.graph, context_)};
    const gpu::Work setter = setter_of(loop, node, tools_);
    for (const gpu::Work* part : {&loop.condition, &setter}) node.parts.push_back(add(chain, *part));
    Chain body = {add_conditional(chain, abi::Conditional::While, node.conditions[0], 1)[0]};
    for (const gpu::Work* part : {&loop.body, &loop.condition, &setter}) node.parts.push_back(add(body, *part));
  }

  /// All conditions are set before any branch runs, since a branch may overwrite the index.
  void add(Chain& chain, const gpu::Switch& choice, Node& node) {
    const bool has_switches = api_.abilities.has_switches;
    const size_t count = choice.branches.size();
    INVARIANT(count > 0);
    node.conditions.resize(has_switches ? 1 : count);
    for (uint64_t& condition : node.conditions) condition = api_.make_condition(chain.graph, context_);
    node.parts.push_back(add(chain, setters_of(choice, node, tools_, has_switches)));

    std::vector<void*> bodies;
    for (const uint64_t condition : node.conditions) {
      const auto added = has_switches ? add_conditional(chain, abi::Conditional::Switch, condition, count)
                                      : add_conditional(chain, abi::Conditional::If, condition, 1);
      bodies.insert(bodies.end(), added.begin(), added.end());
    }
    for (size_t branch = 0; branch < count; ++branch) {
      Chain body = {bodies[branch]};
      node.parts.push_back(add(body, choice.branches[branch]));
      // The setters above keep its module loaded.
      if (body.last == nullptr) add(body, gpu::Work{tools_.setters().nothing()});
    }
  }

  const Api& api_;
  void* context_;
  Tools& tools_;
  bool has_products_ = false;
};

/// Each function turns what was made of `was` into what would be made of `now`, and returns false if it cannot. The
/// driver may refuse too, and then it throws.
class Patcher {
 public:
  /// With `is_workspace_new`, even a product that is the same is patched.
  Patcher(Context& context, Tools& tools, void* instance, bool is_workspace_new)
      : api_(context.api()),
        context_(context.native()),
        tools_(tools),
        instance_(instance),
        is_workspace_new_(is_workspace_new) {}

  bool patch(Nodes& nodes, const gpu::Work& was, const gpu::Work& now) {
    if (was.size() != now.size()) return false;
    for (size_t i = 0; i < now.size(); ++i) {
      const auto patch_step = [&]<class Kind>(const Kind& step) {
        const Kind* const old = std::get_if<Kind>(&was[i]);
        return old != nullptr && patch(nodes[i], *old, step);
      };
      if (!std::visit(patch_step, now[i])) return false;
    }
    return true;
  }

 private:
  bool patch_operation(const Node& node, const Operation& operation) {
    api_.patch(instance_, node.native, operation, context_);
    return true;
  }

  bool patch_child(const Node& node, void* child) {
    if (node.native == nullptr || child == nullptr) return node.native == child;
    api_.patch_child(instance_, node.native, child);
    return true;
  }

  bool patch(Node& node, const gpu::Launch& was, const gpu::Launch& now) {
    if (was == now) return true;
    if (was.kernel != now.kernel && !api_.abilities.swaps_kernels) return false;
    return patch_operation(node, Arguments(api_, now).call());
  }

  bool patch(Node& node, const gpu::Transfer& was, const gpu::Transfer& now) {
    return was == now || patch_operation(node, now);
  }

  bool patch(Node& node, const gpu::Set& was, const gpu::Set& now) {
    if (was == now) return true;
    if (was.bytes != now.bytes || was.pattern_bytes != now.pattern_bytes) return false;
    if (now.pattern_bytes == 8) return patch(node.parts[0], split_wide_fill(was), split_wide_fill(now));
    return patch_operation(node, trimmed(now));
  }

  bool patch(Node& node, const gpu::Gemm& was, const gpu::Gemm& now) {
    if (was == now && !is_workspace_new_) return true;
    gpu::Gemm moved = was;
    moved.a.data = now.a.data;
    moved.b.data = now.b.data;
    moved.c = now.c;
    return moved == now && patch_child(node, trace(node, now, tools_));
  }

  bool patch(Node& node, const gpu::Traced& was, const gpu::Traced& now) {
    return was == now || patch_child(node, graph_of(now.recording));
  }

  bool patch(Node& node, const gpu::Loop& was, const gpu::Loop& now) {
    const gpu::Work old_setter = setter_of(was, node, tools_), setter = setter_of(now, node, tools_);
    return patch(node.parts[0], was.condition, now.condition) && patch(node.parts[1], old_setter, setter) &&
           patch(node.parts[2], was.body, now.body) && patch(node.parts[3], was.condition, now.condition) &&
           patch(node.parts[4], old_setter, setter);
  }

  bool patch(Node& node, const gpu::Switch& was, const gpu::Switch& now) {
    if (was.branches.size() != now.branches.size()) return false;
    const bool has_switches = api_.abilities.has_switches;
    bool is_done =
        patch(node.parts[0], setters_of(was, node, tools_, has_switches), setters_of(now, node, tools_, has_switches));
    for (size_t branch = 0; is_done && branch < now.branches.size(); ++branch) {
      is_done = patch(node.parts[1 + branch], was.branches[branch], now.branches[branch]);
    }
    return is_done;
  }

  const Api& api_;
  void* context_;
  Tools& tools_;
  void* instance_;
  bool is_workspace_new_;
};

}  // namespace

Graph::Graph(std::shared_ptr<Context> context) : context_(std::move(context)) {}

Graph::~Graph() {
  if (source_ == nullptr) return;
  const Context::Scope scope(*context_, std::nothrow);
  clear();
}

void Graph::hold(const gpu::Work& work, Tools& tools) {
  const Context::Scope scope(*context_);
  try {
    if (!patch(work, tools)) build(work, tools);
  } catch (...) {
    clear();
    throw;
  }
}

bool Graph::try_to_hold(const gpu::Work& work, Tools& tools) {
  try {
    if (!is_refused_) hold(work, tools);
  } catch (const Error&) {
    is_refused_ = true;  // If it was more than a refusal, queueing will say so.
  }
  return !is_refused_;
}

void Graph::launch(void* stream) {
  const Context::Scope scope(*context_);
  if (instance_ != nullptr) context_->api().launch_instance(instance_.get(), stream);
}

bool Graph::patch(const gpu::Work& work, Tools& tools) {
  if (work.size() != work_.size()) return false;
  const uint64_t blas_id = blas_id_ != 0 ? tools.blas().id() : 0;
  if (blas_id == blas_id_ && work == work_) return true;
  try {
    if (!Patcher(*context_, tools, instance_.get(), blas_id != blas_id_).patch(nodes_, work_, work)) return false;
  } catch (const CallError&) {
    return false;  // If it was more than a refusal, building will say so.
  }
  work_ = work;
  blas_id_ = blas_id;
  return true;
}

void Graph::build(const gpu::Work& work, Tools& tools) {
  clear();
  const Api& api = context_->api();
  Chain chain;
  api.create_graph(&chain.graph, 0);
  source_ = context_->own(chain.graph, api.destroy_graph);
  Builder builder(*context_, tools);
  nodes_ = builder.add(chain, work);
  if (chain.last != nullptr) {
    void* instance = nullptr;
    api.instantiate(&instance, chain.graph, 0);
    // Unlike CUDA, HIP does not promise that an instance may be destroyed while it runs.
    instance_ = context_->own_until_idle(instance, api.destroy_instance.unchecked);
  }
  work_ = work;
  if (builder.has_products()) blas_id_ = tools.blas().id();
}

void Graph::clear() {
  instance_ = nullptr;
  source_ = nullptr;
  nodes_.clear();
  work_.clear();
  blas_id_ = 0;
}

}  // namespace hotstart::hal::cuda
