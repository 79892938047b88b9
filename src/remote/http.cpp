#include "remote/http.hpp"

#include <curl/curl.h>

#include <algorithm>
#include <array>

#include "base/system.hpp"
#include "base/text.hpp"
#include "opencl/shared_library.hpp"
#include "remote/crypto.hpp"

namespace fusion_cache::remote {
namespace {

/// A transfer that is slower than this is no quicker than a compile.
constexpr long kLeastBytesASecond = 100'000;
/// An error's page may be this long, however short the object is.
constexpr std::size_t kLongestPage = 64 << 10;
constexpr long kMostRedirects = 3;

/// libcurl and the thirty libraries that it needs would slow down every start, so it is loaded for the first request.
const opencl::SharedLibrary& libcurl() {
  static const opencl::SharedLibrary kLibrary("libcurl.so.4");
  return kLibrary;
}

#define CURL_FUNCTION(name) libcurl().function<decltype(name)>(#name)

std::string first_variable(std::initializer_list<const char*> names, std::string otherwise = "") {
  for (const char* name : names) {
    if (const std::string value(trimmed(environment(name))); !value.empty()) return value;
  }
  return otherwise;
}

std::string s3_region() { return first_variable({"AWS_REGION", "AWS_DEFAULT_REGION"}, "us-east-1"); }

std::string without_last_slash(std::string text) { return text.erase(text.find_last_not_of('/') + 1); }

/// From "BUCKET/PREFIX". Another endpoint than Amazon's takes the bucket in its path, as does a name with dots.
std::string s3_url(const std::string& place) {
  const std::string endpoint = first_variable({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"});
  if (!endpoint.empty()) return without_last_slash(endpoint) + "/" + place;
  const std::string bucket = place.substr(0, place.find('/'));
  if (bucket.empty() || bucket.find_first_of(".@:") != std::string::npos)
    return fmt::format("https://s3.{}.amazonaws.com/{}", s3_region(), place);
  return fmt::format("https://{}.s3.{}.amazonaws.com{}", bucket, s3_region(), place.substr(bucket.size()));
}

/// A parsed URL. Its user, password and query may be credentials.
class Url {
 public:
  explicit Url(const std::string& text) : handle_(CURL_FUNCTION(curl_url)(), CURL_FUNCTION(curl_url_cleanup)) {
    const bool parses = CURL_FUNCTION(curl_url_set)(handle_.get(), CURLUPART_URL, text.c_str(), 0) == CURLUE_OK;
    // After a password with a bare slash, the parser would take its start for a port.
    if (!parses || !(part(CURLUPART_SCHEME) == "http" || part(CURLUPART_SCHEME) == "https") ||
        part(CURLUPART_PATH).find('@') != std::string::npos)
      refuse("the remote must be an http://, https:// or s3:// URL, with special characters written as %XX");
  }

  [[nodiscard]] std::string part(CURLUPart which) const {
    char* text = nullptr;
    CURL_FUNCTION(curl_url_get)(handle_.get(), which, &text, 0);
    const std::unique_ptr<char, decltype(&curl_free)> owned(text, CURL_FUNCTION(curl_free));
    return text != nullptr ? text : "";
  }

  [[nodiscard]] std::string folder() const {
    const std::string port = part(CURLUPART_PORT);
    return fmt::format("{}://{}{}{}{}", part(CURLUPART_SCHEME), part(CURLUPART_HOST), port.empty() ? "" : ":", port,
                       without_last_slash(part(CURLUPART_PATH)));
  }

  [[nodiscard]] std::string of(const std::string& name) const {
    Url object(part(CURLUPART_URL));
    const std::string path = without_last_slash(part(CURLUPART_PATH)) + "/" + name;
    CURL_FUNCTION(curl_url_set)(object.handle_.get(), CURLUPART_PATH, path.c_str(), 0);
    return object.part(CURLUPART_URL);
  }

 private:
  std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> handle_;
};

struct Download {
  std::string bytes;
  std::size_t most;
  bool is_too_long = false;

  static std::size_t receive(char* more, std::size_t /*one*/, std::size_t count, void* data) {
    auto& self = *static_cast<Download*>(data);
    self.is_too_long = self.bytes.size() + count > self.most;
    if (self.is_too_long) return 0;
    self.bytes.append(more, count);
    return count;
  }
};

/// It keeps its connection open between requests.
class HttpServer : public Server {
 public:
  HttpServer(const std::string& url, long patience_seconds, std::stop_token stop)
      : is_s3_(lowercase(url).starts_with("s3://")),
        url_(is_s3_ ? s3_url(url.substr(5)) : url),
        patience_(patience_seconds),
        stop_(std::move(stop)),
        handle_(CURL_FUNCTION(curl_easy_init)(), CURL_FUNCTION(curl_easy_cleanup)) {
    if (!handle_) fail(ErrorKind::Storage, "libcurl does not start");
  }

  [[nodiscard]] std::string shown() const override { return url_.folder(); }
  std::optional<std::string> get(const std::string& name, std::size_t most_bytes) override {
    return request("GET", name, "", most_bytes);
  }
  bool has(const std::string& name) override { return request("HEAD", name, "", 0).has_value(); }
  void put(const std::string& name, std::string_view bytes) override { request("PUT", name, bytes, 0); }

 private:
  using Headers = std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)>;

  template <class Value>
  void set(CURLoption option, Value value) {
    CURL_FUNCTION(curl_easy_setopt)(handle_.get(), option, value);
  }

  static void add(Headers& headers, const std::string& line) {
    headers.reset(CURL_FUNCTION(curl_slist_append)(headers.release(), line.c_str()));
  }

  void authenticate(Headers& headers, std::string_view body) {
    if (!is_s3_) {
      if (const std::string token = first_variable({"FUSION_CACHE_TOKEN"}); !token.empty())
        add(headers, "Authorization: Bearer " + token);
      return;
    }
    const std::string user = first_variable({"AWS_ACCESS_KEY_ID"});
    if (user.empty()) return;
    set(CURLOPT_AWS_SIGV4, fmt::format("aws:amz:{}:s3", s3_region()).c_str());
    set(CURLOPT_USERNAME, user.c_str());
    set(CURLOPT_PASSWORD, first_variable({"AWS_SECRET_ACCESS_KEY"}).c_str());
    add(headers, "x-amz-content-sha256: " + hex_of(sha256(body)));
    if (const std::string token = first_variable({"AWS_SESSION_TOKEN"}); !token.empty())
      add(headers, "x-amz-security-token: " + token);
  }

  void set_limits(std::size_t most_bytes) {
    set(CURLOPT_NOSIGNAL, 1L);
#if CURL_AT_LEAST_VERSION(7, 87, 0)
    // Otherwise a time-out still waits for the name server.
    set(CURLOPT_QUICK_EXIT, 1L);
#endif
    set(CURLOPT_CONNECTTIMEOUT, patience_);
    set(CURLOPT_LOW_SPEED_TIME, patience_);
    set(CURLOPT_LOW_SPEED_LIMIT, kLeastBytesASecond);
    set(CURLOPT_TIMEOUT, 2 * patience_ + static_cast<long>(most_bytes) / kLeastBytesASecond);
    set(CURLOPT_MAXREDIRS, kMostRedirects);
    const curl_xferinfo_callback is_stopped = [](void* stop, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
      return static_cast<std::stop_token*>(stop)->stop_requested() ? 1 : 0;
    };
    set(CURLOPT_XFERINFOFUNCTION, is_stopped);
    set(CURLOPT_XFERINFODATA, &stop_);
    set(CURLOPT_NOPROGRESS, 0L);
  }

  std::optional<std::string> request(const std::string& method, const std::string& name, std::string_view body,
                                     std::size_t most_bytes) {
    CURL_FUNCTION(curl_easy_reset)(handle_.get());
    Download download{"", std::max(most_bytes, kLongestPage)};
    std::array<char, CURL_ERROR_SIZE> cause{};
    Headers headers(nullptr, CURL_FUNCTION(curl_slist_free_all));
    set(CURLOPT_URL, url_.of(name).c_str());
    set(CURLOPT_USERAGENT, "fusion-cache");
    set(CURLOPT_ERRORBUFFER, cause.data());
    set(CURLOPT_WRITEFUNCTION, &Download::receive);
    set(CURLOPT_WRITEDATA, &download);
    set(CURLOPT_NOBODY, method == "HEAD" ? 1L : 0L);
    // libcurl would take S3's token along to another host.
    set(CURLOPT_FOLLOWLOCATION, method != "PUT" && !is_s3_ ? 1L : 0L);
    if (const std::string file = environment("SSL_CERT_FILE"); !file.empty()) set(CURLOPT_CAINFO, file.c_str());
    if (method == "PUT") {
      set(CURLOPT_CUSTOMREQUEST, "PUT");
      set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(body.size()));
      set(CURLOPT_POSTFIELDS, body.data());  // NOLINT(bugprone-suspicious-stringview-data-usage): sized above
      add(headers, "Content-Type: application/octet-stream");
    }
    add(headers, "Cache-Control: no-cache");
    set_limits(most_bytes + body.size());
    authenticate(headers, body);
    set(CURLOPT_HTTPHEADER, headers.get());

    const CURLcode code = CURL_FUNCTION(curl_easy_perform)(handle_.get());
    long status = 0;
    CURL_FUNCTION(curl_easy_getinfo)(handle_.get(), CURLINFO_RESPONSE_CODE, &status);
    set(CURLOPT_ERRORBUFFER, static_cast<char*>(nullptr));
    if (status == 404 && method != "PUT") return std::nullopt;
    if (status == 403) throw Forbidden(fmt::format("{} {}/{}: status 403", method, shown(), name));
    if (code == CURLE_OK && status / 100 == 2) return std::move(download.bytes);
    // It would repeat a proxy's URL, with its password.
    if (std::ranges::count(cause, '@') > 0) cause = {};
    fail(ErrorKind::Storage, "{} {}/{}: {}", method, shown(), name,
         status >= 400 || code == CURLE_OK ? fmt::format("status {}", status)
         : download.is_too_long ? "the reply is longer than " + format_bytes(static_cast<double>(download.most))
         : cause[0] != 0        ? cause.data()
                                : CURL_FUNCTION(curl_easy_strerror)(code));
  }

  const bool is_s3_;
  const Url url_;
  const long patience_;
  std::stop_token stop_;
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle_;
};

}  // namespace

std::unique_ptr<Server> connect(const std::string& url, long patience_seconds, const std::stop_token& stop) {
  [[maybe_unused]] static const CURLcode kStarted = CURL_FUNCTION(curl_global_init)(CURL_GLOBAL_DEFAULT);
  return std::make_unique<HttpServer>(std::string(trimmed(url)), patience_seconds, stop);
}

}  // namespace fusion_cache::remote
