//! A small request that gets no answer is sent again on another connection. TCP doubles its own
//! wait with each loss, so it would sit out a network fault for about twice as long as that lasts.

use std::{pin::pin, time::Duration};

use object_store::{
    ClientOptions,
    client::{
        HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService,
        ReqwestConnector,
    },
};
use tokio::time::{sleep, timeout};

const STALL: Duration = Duration::from_secs(2);
const SMALL_BYTES: usize = 1 << 20;

#[derive(Debug)]
pub struct Connector;

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(Repeating(ReqwestConnector::default().connect(options)?)))
    }
}

#[derive(Debug)]
struct Repeating(HttpClient);

#[async_trait::async_trait]
impl HttpService for Repeating {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        // A put with a query is a part of an upload, whose second copy could get another ETag.
        let may_repeat = request.method().is_safe()
            || request.method() == "PUT"
                && request.uri().query().is_none()
                && request.body().content_length() <= SMALL_BYTES;
        let first = pin!(self.0.execute(request.clone()));
        // The first goes on, since the store may be merely slow, and it alone reports a failure.
        let repeats = async {
            sleep(STALL).await;
            loop {
                match timeout(STALL, self.0.execute(request.clone())).await {
                    Ok(Ok(reply)) if !reply.status().is_server_error() => return reply,
                    Ok(_) => sleep(STALL).await,
                    Err(_) => {}
                }
            }
        };
        tokio::select! {
            biased;
            reply = first => reply,
            reply = repeats, if may_repeat => Ok(reply),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

    use super::*;

    #[derive(Debug)]
    struct LosesThree(AtomicU32);

    #[async_trait::async_trait]
    impl HttpService for LosesThree {
        async fn call(&self, _: HttpRequest) -> Result<HttpResponse, HttpError> {
            if self.0.fetch_add(1, Relaxed) < 3 {
                sleep(100 * STALL).await;
            }
            Ok(HttpResponse::new(Vec::new().into()))
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_stalled_request_is_repeated_if_that_is_harmless() {
        for (method, stalls) in [("GET", 3), ("PUT", 3), ("POST", 100)] {
            let mut request = HttpRequest::new(Vec::new().into());
            *request.method_mut() = method.parse().unwrap();
            let began = tokio::time::Instant::now();
            Repeating(HttpClient::new(LosesThree(0.into()))).call(request).await.unwrap();
            assert_eq!(began.elapsed(), stalls * STALL, "{method}");
        }
    }
}
