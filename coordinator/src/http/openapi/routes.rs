//! Each route of the API, with the RPC that it translates to.

pub struct Route {
    pub method: &'static str,
    /// Under the namespace, unless it starts with `/v1`.
    pub path: &'static str,
    pub rpc: &'static str,
    /// These two are names in `requests.json`.
    pub parameters: &'static str,
    pub body: &'static str,
    pub summary: &'static str,
}

macro_rules! routes {
    ($($method:ident $path:literal $rpc:literal $parameters:literal $body:literal $summary:literal;)*) => {
        pub const ROUTES: &[Route] = &[$(Route {
            method: stringify!($method),
            path: $path,
            rpc: $rpc,
            parameters: $parameters,
            body: $body,
            summary: $summary,
        }),*];
    };
}

routes! {
    get "/v1/namespaces" "Namespaces.List" "" "" "List the namespaces that the token may read";
    get "" "Namespaces.Describe" "" "" "Describe a namespace";
    delete "" "Namespaces.Drop" "" "" "Drop a namespace";
    get "/schema" "Namespaces.GetSchema" "" "" "The current schema";
    put "/schema" "Namespaces.ApplySchema" "" "Schema" "Apply a schema";
    post "/analyze" "Namespaces.Analyze" "" "AnalyzeBody" "The tokens of a text";
    post "/copy" "Namespaces.Copy" "" "CopyBody" "Copy to another namespace";
    get "/catalog/log" "Namespaces.Log" "limit" "" "Generations, newest first";
    get "/catalog/segments" "Namespaces.Segments" "" "" "The newest generation's segments";
    post "/catalog/verify" "Namespaces.Verify" "" "" "Check every digest";
    post "/documents" "Ingest.Push" "flush on_error key dry_run lines_before retry" "Documents" "Write documents";
    delete "/documents/{key}" "Ingest.Delete" "flush version retry" "" "Delete a document";
    post "/delete" "Ingest.Delete" "flush version retry" "DeleteBody" "Delete documents";
    post "/delete_by_filter" "Ingest.DeleteByFilter" "retry" "DeleteByFilterBody" "Delete what matches";
    post "/flush" "Ingest.Flush" "" "FlushBody" "Publish what is spooled";
    get "/documents/{key}" "Search.GetDocument" "min_generation consistency at" "" "One document";
    post "/search" "Search.Search" "" "SearchBody" "Search";
    post "/search/stream" "Search.Stream" "" "SearchBody" "Every hit, one a line";
    get "/export" "Search.Export" "at lossy" "" "Every record, one a line";
    post "/campaigns" "Matching.PushCampaigns" "retry" "Campaigns" "Store campaigns";
    get "/campaigns" "Matching.ListCampaigns" "limit cursor min_generation" "" "List campaigns";
    delete "/campaigns/{campaign}" "Matching.DeleteCampaigns" "version retry" "" "Delete a campaign";
    post "/percolate" "Matching.Percolate" "min_generation" "Documents" "Match without storing";
    get "/matches" "Matching.Matches" "campaign article limit cursor min_generation consistency" "" "Live matches";
    get "/matches/feed" "Matching.Feed" "after wait limit min_generation" "" "New matches, in order";
    post "/compact" "Maintenance.Compact" "" "CompactBody" "Merge segments";
    post "/gc" "Maintenance.CollectGarbage" "" "" "Collect garbage";
    get "/catalog/snapshots" "Maintenance.ListSnapshots" "" "" "List snapshots";
    put "/catalog/snapshots/{name}" "Maintenance.CreateSnapshot" "" "SnapshotBody" "Keep a generation";
    delete "/catalog/snapshots/{name}" "Maintenance.RemoveSnapshot" "" "" "Remove a snapshot";
    post "/catalog/restore" "Maintenance.Restore" "" "RestoreBody" "Restore a generation";
    get "/locate/{key}" "Admin.Locate" "" "" "The winning copy of a key";
    get "/v1/cluster" "Admin.Status" "" "" "The control plane";
    put "/v1/cluster/members/{id}" "Admin.AddMember" "" "MemberBody" "Add a member";
    delete "/v1/cluster/members/{id}" "Admin.RemoveMember" "" "" "Remove a member";
    post "/v1/cluster/transfer" "Admin.Transfer" "" "TransferBody" "Move a leadership";
    post "/v1/cluster/recover" "Admin.Recover" "" "" "Rebuild control from the bucket";
}
