<%-- This page lists a hundred prices, and keeps nothing between requests. --%>
<%@ page session="false" %>
<% int unit = Integer.parseInt(request.getParameter("unit")); %>
<ul>
<% for (int count = 1; count <= 100; count++) { %>
  <li><%= count %> cost <%= count * unit %>.</li>
<% } %>
</ul>
