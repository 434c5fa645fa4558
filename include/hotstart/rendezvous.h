#pragma once

// How the processes of one job find each other. See communicator.h.

#include <chrono>
#include <filesystem>
#include <functional>
#include <string>

#include "hotstart/result.h"

#pragma GCC visibility push(default)
namespace hotstart {

/// Where each process leaves a few bytes for the others. It starts empty, and serves one rendezvous.
struct Store {
  std::function<Status(const std::string& key, const std::string& value)> put;
  /// Waits until some process has put the key, or fails with DeadlineExceeded.
  std::function<Result<std::string>(const std::string& key, std::chrono::milliseconds timeout)> get;

  /// One file for each key, in a folder that all processes can see. It is made if it is missing.
  static Store in_folder(const std::filesystem::path& folder);
};

struct Rendezvous {
  int process = 0;
  int processes = 1;
  Store store;
  /// This machine's name or address, as the others reach it. Connections are neither authenticated nor encrypted.
  std::string address = "127.0.0.1";
};

}  // namespace hotstart
#pragma GCC visibility pop
